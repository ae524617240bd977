"""python -m nbocl."""

from .cli import main

main()
