"""Write a checkpoint as the ONNX that ships: python scripts/network/export.py WORK"""

import argparse
import io
from pathlib import Path

import numpy as np
import onnx
import torch
from model import TissueNetwork
from onnx import helper, numpy_helper

BUILTIN = Path(__file__).parents[2] / "src/stainsight/recognition/builtin"
LEAST_HALVED = 1000  # smaller arrays weigh nothing, and some need their precision


class Exported(torch.nn.Module):
    """Takes uint8 (N, H, W, 3), and gives features, classes and scales with channels first."""

    def __init__(self, network: TissueNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features, classes, scales = self.network(rgb.float())
        outputs = (features, classes.softmax(-1), scales.softmax(-1))
        return tuple(output.permute(0, 3, 1, 2) for output in outputs)


def halve(model: onnx.ModelProto) -> None:
    """Store weights as float16. onnxruntime casts them back once, as it loads them."""
    for stored in model.graph.initializer:
        values, name = numpy_helper.to_array(stored), stored.name
        if values.dtype == np.float32 and values.size >= LEAST_HALVED:
            stored.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)


def export(checkpoint: Path, path: Path) -> None:
    network = TissueNetwork()
    network.load_state_dict(torch.load(checkpoint, "cpu")["network"])
    outputs, buffer = ["features", "classes", "scales"], io.BytesIO()
    sides = {name: {0: "count", 2: "rows", 3: "columns"} for name in outputs}
    torch.onnx.export(
        Exported(network).eval(),
        (torch.zeros((1, 64, 64, 3), dtype=torch.uint8),),
        buffer,
        input_names=["rgb"],
        output_names=outputs,
        dynamic_axes={"rgb": {0: "count", 1: "height", 2: "width"}, **sides},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(buffer.getvalue())
    halve(model)
    onnx.checker.check_model(model)
    onnx.save(model, path)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that train.py wrote")
    parser.add_argument("--output", type=Path, default=BUILTIN / "tissue.onnx")
    options = parser.parse_args()
    export(options.work / "checkpoint.pt", options.output)
