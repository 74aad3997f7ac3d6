"""Sphinx settings."""

import re

from sksurvurc import __version__

project = "sksurvurc"
release = __version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "numpydoc",
    "matplotlib.sphinxext.plot_directive",
]
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]

html_theme = "furo"
html_show_copyright = False

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,RegressorMixin,TransformerMixin,BaseCrossValidator,tuple",
}
autodoc_typehints = "none"
numpydoc_show_class_members = False

plot_include_source = True
plot_formats = ["png"]
plot_html_show_source_link = plot_html_show_formats = False


def skip_inherited_member(app, kind, name, member, skip, options):
    """Skip scikit-learn's routing methods, and the undocumented fields of named tuples."""
    is_routing = re.fullmatch(r"set_\w+_request|set_output|get_metadata_routing", name)
    return True if is_routing or (member.__doc__ or "").startswith("Alias for field") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_inherited_member)
