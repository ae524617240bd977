"""How Sphinx builds the manual: `make docs`."""

import re
from importlib import metadata

project = "nbocl"
release = metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # so that links which work on a code host work here too

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_mock_imports = ["jax", "torch"]
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give shapes and units, which say more
napoleon_attr_annotations = False

html_theme = "furo"
html_title = f"nbocl {release}"
html_show_copyright = False


def without_private_fields(app, what, name, thing, options, signature, returned):
    """Cut a dataclass's signature at its first private field. Those come last."""
    return signature and re.sub(r"(, \*)?, _\w.*", ")", signature), returned


def setup(app):
    app.connect("autodoc-process-signature", without_private_fields)
