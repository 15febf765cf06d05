"""Self-contained HTML pages: text is escaped, and figures are embedded."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from gravibert import __version__
from gravibert.storage.files import write_text


def write_page(path: Path, template: str, **content: Any) -> None:
    """Render one of `templates/`, which extend `base.html` and show a figure as `{{ figure | png }}`."""
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["png"] = _data_url
    write_text(path, environment.get_template(template).render(version=__version__, **content))


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
