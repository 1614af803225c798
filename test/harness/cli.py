"""Manage a throw-away cluster for this checkout, and run tests on one."""

import argparse
import os
import sys
from collections.abc import Callable

from .cluster import DEFAULT_KINDS, LINK, Cluster
from .regress import run_regress
from .server import HarnessError
from .suite import run_matrix, run_suite

Action = Callable[[argparse.Namespace], int]


def start(arguments: argparse.Namespace) -> Cluster:
    return Cluster.start(
        arguments.shards.split(","),
        postgres=arguments.postgres,
        client=arguments.client,
        binlog=arguments.binlog,
        tls=arguments.tls,
        mysql_settings=dict(x.split("=", 1) for x in arguments.mysql_setting),
    )


def running() -> Cluster:
    if cluster := Cluster.running():
        return cluster
    raise HarnessError('no cluster is up; start one with "test/cluster up"')


def up(arguments: argparse.Namespace) -> int:
    """Start a cluster and leave it running, in place of any earlier one."""
    down(arguments)
    LINK.symlink_to(start(arguments).directory)
    running().postgres.create_database("scratch")
    return status(arguments)


def down(arguments: argparse.Namespace) -> int:
    """Stop the cluster and remove its files."""
    if LINK.exists():
        Cluster(LINK.resolve()).destroy()
    LINK.unlink(missing_ok=True)
    return 0


def status(arguments: argparse.Namespace) -> int:
    """Show each server's port and log."""
    for server in running().servers:
        state = "up" if server.pid else "down"
        print(f"{server.directory.name:<9} {state:<5} {server.port}  {server.log}")
    return 0


def reload(arguments: argparse.Namespace) -> int:
    """Rebuild and reinstall the extension, and start any server that is down."""
    cluster = running()
    cluster.install()
    cluster.revive()
    if arguments.fresh:
        cluster.postgres.create_database("scratch")
    return 0


def psql(arguments: argparse.Namespace) -> int:
    """Run psql, by default in the database scratch."""
    postgres = running().postgres
    environment = {**os.environ, **postgres.environment("scratch")}
    os.execve(postgres.bindir / "psql", ["psql", *arguments.rest], environment)


def mysql(arguments: argparse.Namespace) -> int:
    """Run the MySQL client on one server."""
    servers = running().mysql
    if not 0 <= arguments.number < len(servers):
        raise HarnessError(f"the servers are numbered 0 to {len(servers) - 1}")
    client = servers[arguments.number].client()
    os.execv(client[0], client + arguments.rest)


def regress(arguments: argparse.Namespace) -> int:
    """Reinstall the extension and run the named regression files, or all."""
    with Cluster.running_or_new() as cluster:
        cluster.install()
        return report(
            *run_regress(cluster, arguments.rest, cluster.postgres.environment())
        )


def installcheck(arguments: argparse.Namespace) -> int:
    """Run regression files on the PostgreSQL that PGHOST and PGPORT name."""
    with Cluster.start(shards_only=True) as cluster:
        return report(*run_regress(cluster, arguments.rest, {}))


def test(arguments: argparse.Namespace) -> int:
    """Run every test on new clusters."""
    return report(*run_suite(lambda: start(arguments)))


def matrix(arguments: argparse.Namespace) -> int:
    """Run every test on each combination of versions."""
    return report(*run_matrix())


def report(passed: int, failed: int) -> int:
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shards",
        default=",".join(DEFAULT_KINDS),
        help="a kind for each server: mariadb, mysql80, mysql84 or mysql96",
    )
    parser.add_argument("--postgres", help="a major version, in place of PG_CONFIG")
    parser.add_argument("--client", choices=["oracle"], help="the client library")
    parser.add_argument("--binlog", action="store_true")
    parser.add_argument("--tls", action="store_true")
    parser.add_argument(
        "--mysql-setting", action="append", default=[], metavar="NAME=VALUE"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(action: Action, takes_rest: bool = False) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            action.__name__, help=action.__doc__, add_help=not takes_rest
        )
        subparser.set_defaults(action=action, takes_rest=takes_rest)
        return subparser

    add_cluster_options(command(up))
    command(down)
    command(status)
    command(reload).add_argument(
        "--fresh", action="store_true", help="also recreate the database scratch"
    )
    command(psql, takes_rest=True)
    command(mysql, takes_rest=True).add_argument("number", type=int)
    command(regress, takes_rest=True)
    command(installcheck, takes_rest=True)
    add_cluster_options(command(test))
    command(matrix)

    arguments, rest = parser.parse_known_args()
    if rest and not arguments.takes_rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.rest = rest
    action: Action = arguments.action
    return guarded(lambda: action(arguments))


def guarded(work: Callable[[], int]) -> int:
    """Run a program's main part, ending without a traceback where none is due."""
    try:
        return work()
    except HarnessError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
