"""Optional adapters. Importing `golato_rx` loads none of them."""
