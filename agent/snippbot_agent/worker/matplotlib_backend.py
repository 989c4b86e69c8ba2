"""A matplotlib backend whose `show()` sends the open figures to the notebook."""

from matplotlib.backends.backend_agg import FigureCanvasAgg

from snippbot_agent.worker.display import show_open_figures

FigureCanvas = FigureCanvasAgg


def show(*args: object, **options: object) -> None:
    show_open_figures()
