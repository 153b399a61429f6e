"""`python -m nose_core`, which is the command `nose`."""

from .cli import main

if __name__ == "__main__":
    main()
