"""traceanalyze serve"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.commands.review import review_options
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.printable import printable

ORDER = 5


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the uploads, reports and catalogue.")
    ] = Path("reports", "server"),
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="The address to listen on. An access token is required unless it is loopback."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 picks a free one.")
    ] = 8000,
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A file with the access token. Default: $TRACEANALYZE_TOKEN, if set."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also accept requests for this host name. May be repeated.")
    ] = None,
    max_upload: Annotated[str, typer.Option(metavar="SIZE", help="Refuse files larger than this.")] = "4GB",
    max_queue: Annotated[
        int, typer.Option(metavar="N", min=1, help="Refuse uploads while this many are unfinished.")
    ] = 100,
    open_page: options.Open = False,
    jobs: parallel.Jobs = None,
    scheduler: parallel.Scheduler = None,
    time_limit: parallel.TimeLimit = parallel.DEFAULT_TIME_LIMIT,
    memory_limit: parallel.MemoryLimit = parallel.DEFAULT_MEMORY_LIMIT,
    convert: parallel.Convert = False,
    rules: options.Rules = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
) -> None:
    """Serve a page and a JSON API that take uploads and diagnose them."""
    from traceanalyzer.review.server.access import Access, read_token
    from traceanalyzer.review.server.run import serve

    def announce(address: str) -> None:
        print(f"Serving on {address} from {printable(str(output))}. Ctrl-C stops it.", flush=True)
        if open_page:
            import threading
            import webbrowser

            # Use a thread: some browsers block until the page has loaded, which needs the server to be running.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    access = Access(host, read_token(token_file), allow_host or ())
    with suppress(KeyboardInterrupt):  # the usual way to stop a server, and no failure
        serve(
            output,
            review_options(load_config(config, rules), convert, nsys, time_limit, memory_limit),
            access,
            port=port,
            max_upload_bytes=parallel.parse_size("--max-upload", max_upload),
            max_queue=max_queue,
            jobs=jobs,
            scheduler=scheduler,
            on_listening=announce,
        )
