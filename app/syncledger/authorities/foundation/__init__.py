"""Foundation: agent memories and their lifecycle."""
