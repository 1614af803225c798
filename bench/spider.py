"""MariaDB's Spider engine, on a server of its own."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness import HOST, PASSWORD, MySQL

from .client import Client, Keep, Run
from .contenders import ClientContender
from .fleet import Fleet
from .workload import Query, Sample, Table


class Spider(ClientContender):
    name = "spider"
    peer = True
    timeout_message = "execution was interrupted"

    @classmethod
    def installed(cls, fleet: Fleet) -> bool:
        """It logs in only with mysql_native_password, which MySQL 9 lacks."""
        if fleet.shards[0].kind.startswith("mysql9"):
            return False
        [(directory,)] = fleet.spider.sql("SELECT @@plugin_dir")
        return (Path(directory) / "ha_spider.so").exists()

    def version(self) -> str:
        return str(self.fleet.spider.sql("SELECT version()")[0][0])

    def admit(self, shard: MySQL) -> None:
        method = "" if shard.is_mariadb else "WITH mysql_native_password"
        shard.sql(
            f"""DROP USER IF EXISTS spider;
            CREATE USER spider IDENTIFIED {method} BY '{PASSWORD}';
            GRANT ALL ON {self.dataset.database}.* TO spider"""
        )
        if not shard.is_mariadb:
            # Spider can read MySQL's statistics only from information_schema, and
            # with a lax GROUP BY. The other accounts are exempt from init_connect.
            self.fleet.spider.sql("SET GLOBAL spider_sts_mode = 2, spider_crd_mode = 2")
            shard.sql("SET GLOBAL init_connect = 'SET sql_mode = \"\"'")

    def set_up(self) -> None:
        node, dataset = self.fleet.spider, self.dataset
        node.sql("INSTALL PLUGIN IF NOT EXISTS spider SONAME 'ha_spider'")
        node.create_database(dataset.database)
        for shard in self.fleet.shards:
            self.admit(shard)
        for server, port in enumerate(self.fleet.ports):
            node.sql(
                f"""CREATE OR REPLACE SERVER shard_{server} FOREIGN DATA WRAPPER mysql
                OPTIONS (HOST '{HOST}', PORT {port}, DATABASE '{dataset.database}',
                    USER 'spider', PASSWORD '{PASSWORD}')"""
            )
        for table in dataset.tables:
            # MariaDB wants the partitioning columns in the primary key.
            key = f"{table.primary_key}, {dataset.db_key}, {dataset.table_key}"
            indexes = "".join(f", INDEX ({columns})" for columns in table.indexes)
            node.sql(
                f"""CREATE TABLE {table.name}
                    ({table.mysql_columns()}, PRIMARY KEY ({key}){indexes})
                ENGINE = Spider
                PARTITION BY {dataset.spider_partitions(partial(link, table))}""",
                dataset.database,
            )
        for name, statements in dataset.local_tables().items():
            node.sql(f"{statements}; ANALYZE TABLE {name}", dataset.database)

    def connect(self) -> Client:
        client = self.connect_to_mysql(self.dataset.database, [self.fleet.spider.port])
        # Shards are read in parallel, and a join sends its keys in batches.
        settings = f"""SET spider_bgs_mode = 2, spider_same_server_link = ON,
            spider_sync_sql_mode = OFF,
            join_cache_level = 6, join_buffer_size = 64 << 20,
            join_buffer_space_limit = 256 << 20,
            optimizer_switch = 'mrr=on,mrr_cost_based=off,engine_condition_pushdown=on',
            max_statement_time = {self.options.time_limit}"""
        client.request("simple", [[settings]])
        return client

    def run(
        self, query: Query, samples: Sequence[Sample], interface: str, keep: Keep
    ) -> list[Run]:
        runs = [[query.sql.format(**sample.literals())] for sample in samples]
        return self.client.request("simple", runs, keep)


def link(table: Table, server: int, part: int) -> str:
    return (
        f"SUBPARTITION s{server}_{part} "
        f"""COMMENT 'srv "shard_{server}", table "{table.name}_{part}"'"""
    )
