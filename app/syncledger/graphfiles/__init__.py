"""Graph files: importing them as proposals, and exporting a stored graph. Only ever through the client."""
