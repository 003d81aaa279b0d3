"""`python -m nmt_cli`, which is how `torchrun` starts the commands."""

from .main import main

if __name__ == "__main__":
    main()
