"""python -m scholar_jax.update"""

from scholar_jax.cli.main import main

if __name__ == "__main__":
    main("update")
