"""`python -m memd` is the daemon."""

from memd.daemon.main import main

if __name__ == "__main__":
    main()
