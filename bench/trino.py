"""Trino, from conda-forge's trino-server, over a UNION ALL of the physical tables."""

import http.client
import json
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import HOST, PASSWORD, USER, free_port
from harness.server import Command, Server, hand_over

from .client import Keep, Run
from .contenders import Contender
from .fleet import Fleet, set_priority
from .options import BenchError
from .workload import Dataset, Query, Sample

HOME = "opt/trino-server"


class TrinoServer(Server):
    def __init__(self, directory: Path, prefix: Path) -> None:
        super().__init__(directory, free_port())
        self.prefix = prefix

    def initialize(self, catalogs: dict[str, str], time_limit: float) -> None:
        """Write the configuration, with only the connectors that catalogs name."""
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
        for name in ["data", "plugin", "etc/catalog"]:
            (self.directory / name).mkdir(parents=True)
        for name in ["mariadb", "mysql", "memory"]:
            plugin = self.directory / "plugin" / name
            plugin.symlink_to(self.prefix / HOME / "plugin" / name)
        for name, properties in catalogs.items():
            (self.directory / f"etc/catalog/{name}.properties").write_text(properties)
        (self.directory / "etc/config.properties").write_text(
            f"""node.environment=bench
            node.bind-ip={HOST}
            node.internal-address={HOST}
            http-server.http.port={self.port}
            http-server.log.enabled=false
            discovery.uri=http://{HOST}:{self.port}
            query.max-run-time={time_limit}s
            """
        )
        hand_over(self.directory)

    def command(self) -> Command:
        return [
            self.prefix / "bin/java",
            "-Xmx4G",
            "-XX:+UseG1GC",
            "-XX:G1HeapRegionSize=32M",
            "-XX:ReservedCodeCacheSize=512M",
            "-Djdk.attach.allowAttachSelf=true",
            "-Dconfig=etc/config.properties",
            "-Duser.timezone=UTC",
            f"-Dnode.data-dir={self.data}",
            f"--class-path={self.prefix / HOME}/lib/*",
            "io.trino.server.TrinoServer",
        ]

    def accepts_connections(self) -> bool:
        try:
            return bool(self.sql("SELECT * FROM system.runtime.nodes"))
        except (OSError, ValueError, BenchError):
            time.sleep(0.5)
            return False

    def wait_until_quiet(self) -> None:
        """The JVM compiles on after a query, which would slow the next in turn."""

        def ticks() -> int:
            fields = Path(f"/proc/{self.pid}/stat").read_text().split()
            return int(fields[13]) + int(fields[14])

        for _ in range(40):
            before = ticks()
            time.sleep(0.05)
            if ticks() == before:
                return

    def sql(self, statement: str) -> list[list[Any]]:
        headers = {
            "X-Trino-User": USER,
            "X-Trino-Catalog": "memory",
            "X-Trino-Schema": "default",
        }
        rows = []
        connection = http.client.HTTPConnection(HOST, self.port)
        try:
            connection.request("POST", "/v1/statement", statement.encode(), headers)
            while True:
                answer = json.load(connection.getresponse())
                if "error" in answer:
                    raise BenchError(answer["error"]["message"])
                rows += answer.get("data", [])
                if "nextUri" not in answer:
                    return rows
                connection.request("GET", urlsplit(answer["nextUri"]).path)
        finally:
            connection.close()


class Trino(Contender):
    """Timed from Python: its quickest answers take tens of milliseconds."""

    name = "trino"
    peer = True
    timeout_message = "exceeded maximum time limit"

    def __init__(self, fleet: Fleet, dataset: Dataset) -> None:
        super().__init__(fleet, dataset)
        self.server = TrinoServer(fleet.cluster.directory / "trino", self.options.trino)

    @classmethod
    def installed(cls, fleet: Fleet) -> bool:
        return (fleet.options.trino / HOME).exists()

    def version(self) -> str:
        return str(self.server.sql("SELECT version()")[0][0])

    def set_up(self) -> None:
        dataset = self.dataset
        connector = "mariadb" if self.fleet.shards[0].is_mariadb else "mysql"
        catalogs = {"memory": "connector.name=memory"}
        for server, port in enumerate(self.fleet.ports):
            url = f"jdbc:{connector}://{HOST}:{port}"
            catalogs[
                f"shard_{server}"
            ] = f"""connector.name={connector}
                connection-url={url}?allowPublicKeyRetrieval=true
                connection-user={USER}
                connection-password={PASSWORD}
                metadata.cache-ttl=1h
                domain-compaction-threshold=1000
                """
        self.server.initialize(catalogs, self.options.time_limit)
        self.server.start()
        if pid := self.server.pid:
            set_priority(pid, self.options.nice)
        for table in dataset.tables:
            union = " UNION ALL ".join(
                f"SELECT * FROM shard_{server}.{dataset.database}.{table.name}_{part}"
                for server, part in dataset.places()
            )
            self.server.sql(f"CREATE VIEW {table.name} AS {union}")
        for statements in dataset.local_tables().values():
            for statement in statements.replace(" PRIMARY KEY", "").split(";"):
                self.server.sql(statement)

    def can_run(self, query: Query) -> bool:
        """An export would time JSON and Python more than Trino."""
        return not query.export

    def run(
        self, query: Query, samples: Sequence[Sample], interface: str, keep: Keep
    ) -> list[Run]:
        runs = []
        for sample in samples:
            sql = query.sql.format(**sample.literals())
            started = time.perf_counter()
            rows = self.server.sql(sql)
            runs.append(Run((time.perf_counter() - started) * 1000, len(rows), ""))
            if isinstance(keep, Path):
                keep.write_text("".join(map(copy_line, rows)))
        self.server.wait_until_quiet()
        return runs

    def warm_up(self, query: Query, samples: Sequence[Sample]) -> None:
        """Give the JVM's compiler something to go by."""
        deadline = time.monotonic() + self.options.budget
        for sample in samples:
            if time.monotonic() < deadline:
                self.server.sql(query.sql.format(**sample.literals()))
        self.server.wait_until_quiet()

    def disconnect(self) -> None:
        pass

    def close(self) -> None:
        self.server.kill()


def copy_line(row: list[Any]) -> str:
    """Trino shows a timestamp(0) with milliseconds to a plain client."""
    fields = ("\\N" if value is None else str(value) for value in row)
    return "\t".join(f.removesuffix(".000") if ":" in f else f for f in fields) + "\n"
