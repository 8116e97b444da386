"""python -m scholar_jax.validate"""

from scholar_jax.cli.main import main

if __name__ == "__main__":
    main("validate")
