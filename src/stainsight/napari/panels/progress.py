"""What is running, and the button that stops it."""

from magicgui import widgets

from stainsight.napari.jobs import Jobs
from stainsight.napari.panels.controls import button, show


class ProgressRow(widgets.Container):
    """It is hidden while nothing runs."""

    def __init__(self, jobs: Jobs) -> None:
        self.bar = widgets.ProgressBar(min=0, max=100, tooltip="What is running.")
        self.cancel = button("Cancel", "Stop what is running. Nothing is lost.", jobs.cancel)
        super().__init__(
            layout="horizontal", widgets=[self.bar, self.cancel], labels=False, gui_only=True
        )
        self.margins, self.cancel.max_width = (0, 0, 0, 0), 70
        self.bar.native.setMinimumWidth(20)
        jobs.status.connect(self._show_progress)
        self.native.destroyed.connect(lambda: jobs.status.disconnect(self._show_progress))
        show(self, False)

    def _show_progress(self, text: str, share: float) -> None:
        show(self, text)
        self.bar.native.setFormat(text[:32].replace("%", "%\u200b"))
        self.bar.native.setValue(round(share * self.bar.native.maximum()))
