"""A `Document` as text, a page or a figure, and the words and axes that all results share."""
