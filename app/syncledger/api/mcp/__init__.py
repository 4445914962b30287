"""The Model Context Protocol endpoint. Each tool is a REST call made in process, so the rules are the same."""
