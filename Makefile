EXTENSION = mysql_shard_fdw
EXTVERSION = 1.0
MODULE_big = $(EXTENSION)
PGFILEDESC = "mysql_shard_fdw - sharded MySQL as ordinary tables"

SOURCE_DIRS = $(wildcard fdw routing pushdown merge)
OBJS = $(patsubst %.c,%.o,$(sort $(shell find $(SOURCE_DIRS) -name '*.c')))

# The install script is made of the parts that lie beside the C they declare.
BASE_PARTS = $(wildcard fdw/wrapper.sql routing/catalog.sql)
SCRIPT_PARTS = $(BASE_PARTS) \
	$(filter-out $(BASE_PARTS),$(sort $(shell find $(SOURCE_DIRS) -name '*.sql')))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))

MYSQL_CONFIG ?= mysql_config
PG_CPPFLAGS = -I$(srcdir) $(shell $(MYSQL_CONFIG) --include)
PG_CFLAGS = -MMD -MP
EXTRA_CLEAN = $(OBJS:.o=.d) build
SHLIB_LINK = $(shell $(MYSQL_CONFIG) --libs) -lxxhash -lz -lcrypto

# Nothing here is worth inlining into JIT-compiled expressions.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(DATA_built): $(SCRIPT_PARTS)
	cat $^ > $@

-include $(OBJS:.o=.d)
