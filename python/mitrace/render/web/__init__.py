"""The pieces of the SVG and HTML formats. They are element trees, so names are never markup."""
