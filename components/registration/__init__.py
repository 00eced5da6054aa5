"""Adding classes to an exported model, with no dataset at hand."""
