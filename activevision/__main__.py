"""`python -m activevision`."""

from activevision.cli.main import main

if __name__ == "__main__":
    main()
