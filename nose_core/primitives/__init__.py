"""The few pixel operations that ops reduce to, each defined once, and programs made of them."""
