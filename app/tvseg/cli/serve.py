"""`tvseg serve`."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (%(default)s)")
    parser.add_argument("--port", type=port, default=8000, help="port to listen on (%(default)s)")
    parser.epilog = "Other settings come from TVSEG_* variables: see docs/deployment.md."


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:  # The event loop would wrap it round to some other port.
        raise ValueError(text)
    return int(text)


def run(args: Namespace) -> int:
    from tvseg.api.server import run_server

    run_server(args.host, args.port)
    return 0
