/*
 * options.c
 *		Checks and reads the options of servers, user mappings, tables and columns.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "fdw/options.h"
#include "fdw/remote/remote.h"
#include "fdw/setup/import.h"
#include "routing/move.h"
#include "routing/scheme.h"
#include "routing/source.h"

/* Longer words are not compared: they are no slip of the finger. */
#define MAX_SUGGESTED_LENGTH 64

PG_FUNCTION_INFO_V1(ms_validator);

enum
{
	ZERO_DATES_NULL,
	ZERO_DATES_ERROR
};

static const char *const zero_dates_choices[] = {"null", "error", NULL};

static void
check_zero_dates(DefElem *option)
{
	(void) ms_option_choice(option, zero_dates_choices);
}

static const OptionSpec column_options[] = {
	{"column_name", AttributeRelationId, ms_check_not_empty},
	{"zero_dates", ForeignServerRelationId, check_zero_dates},
	{"zero_dates", ForeignTableRelationId, check_zero_dates},
	{NULL}};

static const OptionSpec *const option_lists[] = {column_options,	ms_routing_options,
												 ms_source_options, ms_move_options,
												 ms_import_options, ms_remote_options};

/* Options of other wrappers that are rows of a catalog table here. */
static const struct
{
	const char *name;
	const char *table;
} catalog_columns[] = {{"host", "shard_db"},
					   {"port", "shard_db"},
					   {"dbname", "shard_db"},
					   {"database", "shard_db"},
					   {"table_name", "routing_rule"}};

char *
ms_trim(const char *string)
{
	size_t length;

	while (isspace((unsigned char) *string))
		string++;
	length = strlen(string);
	while (length > 0 && isspace((unsigned char) string[length - 1]))
		length--;
	return pnstrdup(string, length);
}

static int
plain_letter(char letter)
{
	return letter == ' ' || letter == '-' ? '_' : pg_ascii_tolower(letter);
}

bool
ms_spells(const char *typed, const char *word)
{
	for (; *word != '\0'; typed++, word++)
	{
		if (plain_letter(*typed) != plain_letter(*word))
			return false;
	}
	return *typed == '\0';
}

const char *
ms_closest_word(const char *word, List *candidates)
{
	int length = (int) strlen(word);
	int best_distance = Min(length, 8) + 1;
	const char *best = NULL;
	ListCell *cell;

	if (length > MAX_SUGGESTED_LENGTH)
		return NULL;
	foreach(cell, candidates)
	{
		const char *candidate = lfirst(cell);

		/* These costs prefer two swapped letters to two wrong ones. */
		int distance = varstr_levenshtein(word, length, candidate,
										  (int) strlen(candidate), 2, 2, 3, true);

		if (pg_strcasecmp(word, candidate) == 0)
			return candidate;
		if (distance < best_distance)
		{
			best_distance = distance;
			best = candidate;
		}
	}
	return best;
}

char *
ms_join_words(List *words)
{
	StringInfoData joined;
	ListCell *cell;

	initStringInfo(&joined);
	foreach(cell, words)
		appendStringInfo(&joined, "%s%s", joined.len > 0 ? ", " : "",
						 (const char *) lfirst(cell));
	return joined.data;
}

DefElem *
ms_find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0)
			return option;
	}
	return NULL;
}

const char *
ms_option(List *options, const char *name)
{
	DefElem *option = ms_find_option(options, name);

	return option ? defGetString(option) : NULL;
}

void
ms_bad_option_value(DefElem *option, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid value \"%s\" for option \"%s\"", defGetString(option),
				   option->defname),
			errhint("%s", hint));
}

static bool
boolean_value(DefElem *option)
{
	bool value = false;

	if (!parse_bool(ms_trim(defGetString(option)), &value))
		ms_bad_option_value(option, "Use true or false.");
	return value;
}

bool
ms_option_bool(List *options, const char *name, bool fallback)
{
	DefElem *option = ms_find_option(options, name);

	return option ? boolean_value(option) : fallback;
}

int
ms_option_choice(DefElem *option, const char *const *choices)
{
	const char *value = ms_trim(defGetString(option));
	List *words = NIL;

	for (int i = 0; choices[i] != NULL; i++)
	{
		if (ms_spells(value, choices[i]))
			return i;
		words = lappend(words, unconstify(char *, choices[i]));
	}
	ms_bad_option_value(option, psprintf("Use one of: %s.", ms_join_words(words)));
	pg_unreachable();
}

int64
ms_option_integer(DefElem *option, int64 min, int64 max)
{
	const char *digits = ms_trim(defGetString(option));
	char *end;
	int64 value;

	errno = 0;
	value = strtoi64(digits, &end, 10);
	if (errno != 0 || end == digits || *end != '\0' || value < min || value > max)
		ms_bad_option_value(option, psprintf("Use a whole number from %lld to %lld.",
											 (long long) min, (long long) max));
	return value;
}

void
ms_check_bool(DefElem *option)
{
	(void) boolean_value(option);
}

void
ms_check_not_empty(DefElem *option)
{
	if (ms_trim(defGetString(option))[0] == '\0')
		ms_bad_option_value(option, "The value must not be empty.");
}

const char *
ms_remote_column_name(Oid relid, AttrNumber attnum)
{
	const char *name = ms_option(GetForeignColumnOptions(relid, attnum), "column_name");

	return name ? ms_trim(name) : get_attname(relid, attnum, false);
}

bool
ms_zero_dates_raise(Oid relid)
{
	ForeignTable *table = GetForeignTable(relid);
	DefElem *option = ms_find_option(table->options, "zero_dates");

	if (option == NULL)
		option =
			ms_find_option(GetForeignServer(table->serverid)->options, "zero_dates");
	return option && ms_option_choice(option, zero_dates_choices) == ZERO_DATES_ERROR;
}

static const char *
object_kind(Oid catalog)
{
	switch (catalog)
	{
		case ForeignServerRelationId:
			return "a server";
		case UserMappingRelationId:
			return "a user mapping";
		case ForeignTableRelationId:
			return "a foreign table";
		case AttributeRelationId:
			return "a column";
		case IMPORT_OPTIONS:
			return "IMPORT FOREIGN SCHEMA";
		default:
			return "the wrapper";
	}
}

/* What to tell somebody who gave this unknown option to this kind of object. */
static char *
unknown_option_hint(const char *name, Oid catalog)
{
	List *valid = NIL;
	const char *closest;

	for (size_t i = 0; i < lengthof(catalog_columns); i++)
	{
		if (strcmp(name, catalog_columns[i].name) == 0)
			return psprintf("This belongs in a row of mysql_shard.%s.",
							catalog_columns[i].table);
	}
	for (size_t i = 0; i < lengthof(option_lists); i++)
	{
		for (const OptionSpec *spec = option_lists[i]; spec->name != NULL; spec++)
		{
			if (spec->catalog == catalog)
				valid = lappend(valid, unconstify(char *, spec->name));
			else if (strcmp(spec->name, name) == 0)
				return psprintf("It is an option of %s.", object_kind(spec->catalog));
		}
	}
	if (valid == NIL)
		return pstrdup("There are no options in this context.");
	closest = ms_closest_word(name, valid);
	return closest ? psprintf("Perhaps you meant the option \"%s\".", closest) :
					 psprintf("Valid options are: %s.", ms_join_words(valid));
}

static const OptionSpec *
find_spec(const char *name, Oid catalog)
{
	for (size_t i = 0; i < lengthof(option_lists); i++)
	{
		for (const OptionSpec *spec = option_lists[i]; spec->name != NULL; spec++)
		{
			if (spec->catalog == catalog && strcmp(spec->name, name) == 0)
				return spec;
		}
	}
	return NULL;
}

void
ms_validate_options(List *options, Oid catalog)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		const OptionSpec *spec = find_spec(option->defname, catalog);

		if (spec == NULL)
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("invalid option \"%s\" for %s", option->defname,
						   object_kind(catalog)),
					errhint("%s", unknown_option_hint(option->defname, catalog)));
		if (spec->check != NULL)
			spec->check(option);
	}
}

Datum
ms_validator(PG_FUNCTION_ARGS)
{
	ms_validate_options(untransformRelOptions(PG_GETARG_DATUM(0)), PG_GETARG_OID(1));
	PG_RETURN_VOID();
}
