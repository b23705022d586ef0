"""How state is stored: named entries, sorted tables in pages, and the limits on what one event may change."""
