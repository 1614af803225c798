/*
 * targets.c
 *		libFuzzer targets.  The parsers need a backend, so libFuzzer runs in one.
 *
 * An error is a fine answer to bad input, unless it is an internal error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "parser/parse_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw/capture/binlog.h"
#include "fdw/convert.h"
#include "routing/pattern.h"

typedef void (*Target)(char *input, int length);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv,
							   int (*callback)(const uint8_t *data, size_t size));

PG_FUNCTION_INFO_V1(ms_fuzz);

typedef struct DeclaredType
{
	Oid type;
	int32 typmod;
	bool like_input_function; /* on text that both accept */
} DeclaredType;

#define NUMERIC_TYPMOD(precision, scale) ((((precision) << 16) | (scale)) + VARHDRSZ)

static const DeclaredType types[] = {
	{INT2OID, -1, true},
	{INT4OID, -1, true},
	{INT8OID, -1, true},
	{NUMERICOID, -1, true},
	{NUMERICOID, NUMERIC_TYPMOD(10, 2), true},
	{NUMERICOID, NUMERIC_TYPMOD(3, 0), true},
	{FLOAT4OID, -1, true},
	{FLOAT8OID, -1, true},
	{TEXTOID, -1, true},
	{VARCHAROID, 5 + VARHDRSZ, true},
	{BPCHAROID, 5 + VARHDRSZ, true},
	{DATEOID, -1, true},
	{TIMESTAMPOID, -1, true},
	{TIMESTAMPOID, 2, true},
	{TIMESTAMPTZOID, -1, true},
	{INTERVALOID, -1, true},
	{UUIDOID, -1, true},
	{BOOLOID, -1, false},
	{BYTEAOID, -1, false},
	{VARBITOID, -1, false},
};

static Target target;
static MemoryContext input_memory;
static SPIPlanPtr statement;

/* The first three bytes choose the declared type, MySQL's type and the form. */
static void
fuzz_value(char *input, int length)
{
	static const ShardDb db = {.dbname = "fuzz"};
	const unsigned char *choice = (unsigned char *) input;
	const DeclaredType *declared;
	ColumnType source = {.collation = "utf8mb4_bin", .charset = "utf8mb4"};
	OutputForm form = {.column_name = "value"};
	char *text = input + 3;
	unsigned long text_length = length - 3;
	RemoteResult result = {
		.db = &db, .ncolumns = 1, .values = &text, .lengths = &text_length};
	Reader reader;
	Oid input_function;
	Oid output_function;
	Oid parameter;
	bool isnull;
	bool varlena;
	Datum value;
	char *ours;
	char *theirs;

	if (length < 3)
		return;
	declared = &types[choice[0] % lengthof(types)];
	source.remote.kind = choice[1] % (REMOTE_NATIVE_TEXT + 1);
	source.remote.length = 1 + (choice[2] >> 2);
	form.source = (choice[2] & 1) ? NULL : &source;
	form.zero_dates_raise = (choice[2] & 2) != 0;

	ms_reader_init(&reader, declared->type, declared->typmod);
	value = ms_read_value(&reader, &form, &result, 0, &isnull);
	if (isnull)
		return;
	getTypeOutputInfo(declared->type, &output_function, &varlena);
	ours = OidOutputFunctionCall(output_function, value);

	/* Floats are narrowed, and computed values rounded, on purpose. */
	if (!declared->like_input_function || form.source == NULL ||
		source.remote.kind == REMOTE_FLOAT ||
		(declared->type == FLOAT4OID && source.remote.kind != REMOTE_DECIMAL) ||
		!pg_verifymbstr(text, (int) text_length, true))
		return;
	getTypeInputInfo(declared->type, &input_function, &parameter);
	theirs = OidOutputFunctionCall(
		output_function,
		OidInputFunctionCall(input_function, text, parameter, declared->typmod));
	if (strcmp(ours, theirs) != 0)
		elog(ERROR, "\"%s\" was read as %s, not %s", text, ours, theirs);
}

/* A pattern, a NUL and a name. */
static void
fuzz_pattern(char *input, int length)
{
	int split = (int) strlen(input);
	char *name = input + Min(split + 1, length);
	NameFields fields;

	if (pg_verifymbstr(input, split, true) &&
		pg_verifymbstr(name, (int) strlen(name), true))
		(void) ms_pattern_match(ms_pattern_parse(input), name, &fields);
}

/* Reads all that a follower would.  Returns the width of the last table map. */
static int
read_event(BinlogEvent *event, int ncolumns)
{
	static StoredColumn columns[BINLOG_MAX_COLUMNS];
	static Cell cells[BINLOG_MAX_COLUMNS];
	char text[BINLOG_TEXT_SIZE];
	Bytes rest;

	if (event->kind == EVENT_TABLE_MAP)
		return ms_binlog_columns(event->body, columns);
	(void) ms_binlog_classify(event->body, &rest);
	(void) ms_binlog_mentions(event->name, "shop");
	(void) ms_binlog_mentions(event->body, "t");
	if (ncolumns <= 0 || event->ncolumns != (size_t) ncolumns)
		return ncolumns;

	for (int image = 0;
		 event->body.length > 0 && ms_binlog_take_image(event, image, columns, cells);
		 image = event->kind == EVENT_UPDATE && image == 0)
	{
		for (int i = 0; i < ncolumns; i++)
		{
			if (cells[i].present && !cells[i].isnull &&
				!ms_binlog_spell(&columns[i], image, cells[i].bytes, text))
				(void) ms_binlog_mentions(cells[i].bytes, "t");
		}
	}
	return ncolumns;
}

/* Events as a file has them.  Each is copied, so that reading past it is seen. */
static void
fuzz_binlog(char *input, int length)
{
	Bytes log = {(uint8 *) input, length};
	BinlogParser parser = {};
	int ncolumns = 0;
	bool intact = true;

	while (intact && log.length > 0)
	{
		Bytes header = log;
		Bytes bytes;
		BinlogEvent event;
		uint64 size;
		uint8 *copy;

		(void) ms_take(&header, 9);
		size = ms_take_little(&header, 4);
		bytes = ms_take(&log, Min(size, log.length));
		copy = memcpy(malloc(bytes.length), bytes.data, bytes.length);
		intact = ms_binlog_parse(&parser, (Bytes){copy, bytes.length}, &event);
		while (intact)
		{
			ncolumns = read_event(&event, ncolumns);
			if (parser.payload_left == 0)
				break;
			intact = ms_binlog_next_in_payload(&parser, &event);
		}
		free(copy);
	}
	ms_binlog_free(&parser);
}

/* The parameter of an SQL statement. */
static void
fuzz_statement(char *input, int length)
{
	Datum argument = PointerGetDatum(cstring_to_text_with_len(input, length));

	if (pg_verifymbstr(input, length, true))
		(void) SPI_execute_plan(statement, &argument, NULL, false, 0);
}

static int
try_input(const uint8_t *data, size_t size)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	/* From malloc(), so that reading past the NUL is seen. */
	char *input = calloc(size + 1, 1);

	memcpy(input, data, size);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(input_memory);
	PG_TRY();
	{
		target(input, (int) size);
	}
	PG_CATCH();
	{
		if (geterrcode() == ERRCODE_INTERNAL_ERROR)
		{
			EmitErrorReport();
			abort();
		}
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	MemoryContextReset(input_memory);
	free(input);
	return 0;
}

/* Takes a target's name or an SQL statement, and libFuzzer's arguments.  Exits. */
Datum
ms_fuzz(PG_FUNCTION_ARGS)
{
	char *name = TextDatumGetCString(PG_GETARG_DATUM(0));
	Oid argument_type = TEXTOID;
	Datum *words;
	char **argv;
	int argc;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT,
					  &words, NULL, &argc);
	argv = palloc0((argc + 1) * sizeof(char *));
	for (int i = 0; i < argc; i++)
		argv[i] = TextDatumGetCString(words[i]);

	input_memory =
		AllocSetContextCreate(TopMemoryContext, "fuzz input", ALLOCSET_DEFAULT_SIZES);
	SPI_connect();
	if (strcmp(name, "value") == 0)
		target = fuzz_value;
	else if (strcmp(name, "pattern") == 0)
		target = fuzz_pattern;
	else if (strcmp(name, "binlog") == 0)
		target = fuzz_binlog;
	else
	{
		target = fuzz_statement;
		statement = SPI_prepare(name, 1, &argument_type);
	}
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, try_input));
}
