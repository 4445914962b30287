"""The change panel: review and recovery in a browser, over the same workflows as the API."""
