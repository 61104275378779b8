import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainsight.regions.classes import ONE_CLASS, as_classes, role_of

STEPS = st.tuples(
    st.sampled_from(["add", "rename", "merge", "delete", "restore"]), *[st.integers(0, 59)] * 2
)


@given(st.lists(STEPS, max_size=30))
def test_no_change_to_a_legend_moves_what_was_stored_under_an_earlier_one(steps):
    legend, fates, earlier = ONE_CLASS, {}, []
    for count, (step, first, second) in enumerate(steps):
        earlier.append(legend)
        chosen, other = legend[first % len(legend)], legend[second % len(legend)]
        if step == "add":
            legend = legend.add(f"class {count}")
        elif step == "rename":
            legend = legend.change(chosen, name=f"class {count}")
        elif step == "restore" and legend.retired:
            legend = legend.restore(back := legend.retired[first % len(legend.retired)])
            del fates[back.id]
        elif step in ("merge", "delete") and chosen is not other:
            legend = legend.merge(chosen, other) if step == "merge" else legend.delete(chosen)
            fates[chosen.id] = other.id if step == "merge" else 0
    for old in earlier:
        expected = list(old.ids)
        for _ in fates:
            expected = [fates.get(class_id, class_id) for class_id in expected]
        shown = legend.to_numbers(np.array([old.ids], np.uint8))
        assert legend.continues(old)
        assert legend.to_ids(shown)[0].tolist() == expected


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("tumour", ["Tumor", "tumour cells", "invasive carcinoma", "BCC", "Metastases"]),
        ("stroma", ["Stroma", "tumour stroma", "tumor_associated_stroma"]),
        (None, ["RoI", "non-tumour", "tumour necrosis", "normal stroma", "peri-tumour"]),
    ],
)
def test_a_name_suggests_a_role(role, names):
    assert [role_of(name) for name in names] == [role] * len(names)


def test_a_file_is_matched_by_name_once_and_an_old_name_still_counts():
    legend, ids = ONE_CLASS.admit(theirs := as_classes(["Stroma", "Tumor"]))
    assert (legend.names, ids[theirs.get("Tumor").id]) == (("Tumor", "Stroma"), ONE_CLASS[0].id)
    renamed = legend.change("Tumor", name="nests")
    assert renamed.admit(as_classes(["tumour"])) == (renamed, {1: ONE_CLASS[0].id})
