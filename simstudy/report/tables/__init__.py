"""Tables of results, laid out once and written for a terminal, a page or a document."""
