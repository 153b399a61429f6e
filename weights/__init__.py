"""The shipped weights. `manifest.toml` says where each file came from, and on what terms."""
