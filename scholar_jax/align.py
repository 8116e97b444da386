"""python -m scholar_jax.align"""

from scholar_jax.cli.main import main

if __name__ == "__main__":
    main("align")
