"""Back ends carry out programs of instructions. They use whole numbers only, so all give the same pixels."""
