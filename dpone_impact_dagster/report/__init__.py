"""Text, Markdown, HTML and the picture, from a plan or a verdict."""
