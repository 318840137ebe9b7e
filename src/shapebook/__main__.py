"""`python -m shapebook`, which is how `torchrun` starts training."""

from shapebook.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
