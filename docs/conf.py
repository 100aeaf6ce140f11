"""Configures Sphinx for `make docs`. The source directory is the repository's root, so links work as on GitHub."""

import re
from importlib.metadata import version as get_version

project = "ckmeans"
release = get_version("ckmeans-vdm")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/*.md",
    "docs/*.rst",
    "examples/data/README.md",
]
exclude_patterns = [".*", "build"]  # or Sphinx would search them
default_role = "literal"
myst_heading_anchors = 4

autodoc_default_options = {"members": True, "inherited-members": "tuple, AttributeError, BaseException"}
autodoc_typehints = "none"  # the docstrings state the types
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # makes Napoleon keep the underscore of `labels_`
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


def append_navigation(app, document_name, source):
    """Give the README a table of contents: its linked pages, in the order of their last links, then the others."""
    if document_name == root_doc:
        linked_pages = re.findall(r"\]\((docs/[\w-]+)\.md\)", source[0])
        other_pages = sorted(app.env.found_docs - {root_doc, *linked_pages}, key=lambda name: (name.isupper(), name))
        pages = [*reversed(dict.fromkeys(reversed(linked_pages))), *other_pages]
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def skip_tuple_field(app, kind, name, member, should_skip, options):
    """The docstring of a named tuple describes its fields. Their own docstrings give only the index."""
    return True if str(member.__doc__).startswith("Alias for field number") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_tuple_field)
    app.connect("source-read", append_navigation)
