"""How Sphinx builds the manual: `make docs`."""

from importlib import metadata

project = "nbocl"
release = metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # so that links which work on a code host work here too

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_mock_imports = ["jax", "torch"]
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give shapes and units, which say more

html_theme = "furo"
html_title = f"nbocl {release}"
html_show_copyright = False
