EXTENSION = mysql_shard_fdw
EXTVERSION = 1.0
MODULE_big = $(EXTENSION)
PGFILEDESC = "mysql_shard_fdw - sharded MySQL as ordinary tables"

PG_CONFIG ?= pg_config
MYSQL_CONFIG ?= mysql_config
export PG_CONFIG MYSQL_CONFIG

STANDARD = -std=gnu23
OLDEST_GCC = 16

SOURCE_DIRS = $(wildcard fdw routing pushdown merge)
SOURCES := $(sort $(shell find $(SOURCE_DIRS) -name '*.c'))
OBJS = $(SOURCES:.c=.o)

# The install script is made of the parts that lie beside the C they declare.
BASE_PARTS = $(wildcard fdw/wrapper.sql routing/catalog.sql fdw/setup/base.sql \
	fdw/jobs/engine.sql)
SCRIPT_PARTS = $(BASE_PARTS) \
	$(filter-out $(BASE_PARTS),$(sort $(shell find $(SOURCE_DIRS) -name '*.sql')))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql

PG_CPPFLAGS = -I$(srcdir) $(shell $(MYSQL_CONFIG) --include)
PG_CFLAGS = $(STANDARD) -MMD -MP $(if $(WERROR),-Werror)
SHLIB_LINK = $(shell $(MYSQL_CONFIG) --libs) -lxxhash -lz -lzstd -lcrypto

# A client library outside the system's directories must win over one inside them.
MYSQL_LIBDIR = $(filter-out /usr/lib%,$(shell $(MYSQL_CONFIG) --variable=pkglibdir))
PG_LDFLAGS = $(MYSQL_LIBDIR:%=-L%) $(addprefix -Xlinker -rpath=,$(MYSQL_LIBDIR))

EXTRA_CLEAN = $(OBJS:.o=.d) build dist results regression.diffs regression.out

ifdef SANITIZE
include test/sanitize/sanitize.mk
endif

# Nothing here is worth inlining into JIT-compiled expressions.
override with_llvm = no

# These goals install what they lack, so they must work before PGXS is there.
STANDALONE = packages demo test test-matrix test-sanitize fuzz bench lint dist deb
.PHONY: $(STANDALONE)

ifneq ($(filter-out $(STANDALONE),$(or $(MAKECMDGOALS),all)),)

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs))
ifeq ($(and $(PGXS),$(shell command -v $(MYSQL_CONFIG))),)
$(error PGXS or mysql_config is missing; on Debian, "make packages" installs both)
endif
include $(PGXS)
-include $(OBJS:.o=.d)

COMPILER_VERSION := $(firstword $(subst ., ,$(shell $(CC) -dumpversion)) 0)
ifeq ($(shell [ $(COMPILER_VERSION) -ge $(OLDEST_GCC) ] && echo enough),)
$(error GCC $(OLDEST_GCC) or later is needed, and "$(CC)" is not that; name it with CC=)
endif

$(DATA_built): $(SCRIPT_PARTS)
	cat $(SCRIPT_PARTS) > $@

installcheck:
	test/cluster installcheck $(TESTS)

# One target a file, so that make -j runs several at once.
tidy: $(SOURCES:=.tidy)
bench/client.c.tidy: override CPPFLAGS += -I$(includedir)
%.c.tidy: %.c
	clang-tidy-22 --quiet $< -- $(STANDARD) -I. $(patsubst -I/%,-isystem /%,$(CPPFLAGS))

endif

packages:
	@packaging/install-packages build

demo:
	@packaging/install-packages build cluster
	@test/demo/run

test:
	@packaging/install-packages build cluster test bench
	@test/cluster test $(OPTIONS)

test-matrix:
	@packaging/install-packages build cluster test bench
	@test/cluster matrix

test-sanitize:
	@packaging/install-packages build cluster test bench sanitize
	@SANITIZE=check test/cluster test $(OPTIONS)

fuzz:
	@packaging/install-packages build cluster sanitize
	@test/sanitize/fuzz $(OPTIONS)

# Variables on make's command line are the options; see bench/benchmark --help.
BENCH_OPTIONS = $(foreach v,$(filter-out %_CONFIG,$(.VARIABLES)), \
	$(if $(findstring command line,$(origin $(v))),'$(v)=$(subst ','\'',$($(v)))'))

bench:
	@packaging/install-packages build cluster bench
	@bench/benchmark $(BENCH_OPTIONS)

lint:
	@packaging/install-packages build cluster lint
	@.ci/lint

dist:
	@mkdir -p dist
	git archive --prefix=$(EXTENSION)-$(EXTVERSION).0/ \
		--output=dist/$(EXTENSION)-$(EXTVERSION).0.zip HEAD

deb:
	@packaging/install-packages build deb
	@packaging/build-deb $(EXTVERSION).0
