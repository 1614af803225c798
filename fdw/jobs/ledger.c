/*
 * ledger.c
 *		Reads and writes mysql_shard.moved_row, for which users have no privileges.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "fdw/jobs/ledger.h"
#include "routing/catalog.h"

enum
{
	Anum_moved_row_digest = 1,
	Anum_moved_row_logical_table,
	Anum_moved_row_origin,
	Anum_moved_row_destination,
	Anum_moved_row_key
};

Ledger *
ms_ledger_open(Oid relid)
{
	Ledger *ledger = palloc(sizeof(Ledger));

	ledger->relid = relid;
	ledger->table = table_open(ms_catalog_relid("moved_row"), RowExclusiveLock);
	ledger->index = index_open(ms_catalog_relid("moved_row_pkey"), RowExclusiveLock);
	ledger->indexes = CatalogOpenIndexes(ledger->table);
	return ledger;
}

void
ms_ledger_close(Ledger *ledger)
{
	CatalogCloseIndexes(ledger->indexes);
	index_close(ledger->index, NoLock);
	table_close(ledger->table, NoLock);

	/* The same statement may come back to these entries. */
	CommandCounterIncrement();
}

static LedgerEntry *
read_entry(Relation table, HeapTuple row)
{
	LedgerEntry *entry = palloc(sizeof(LedgerEntry));

	entry->key = TextDatumGetCString(ms_catalog_value(table, row, Anum_moved_row_key));
	entry->origin = DatumGetInt32(ms_catalog_value(table, row, Anum_moved_row_origin));
	entry->destination =
		DatumGetInt32(ms_catalog_value(table, row, Anum_moved_row_destination));
	entry->digest = DatumGetUInt64(ms_catalog_value(table, row, Anum_moved_row_digest));
	entry->row = row->t_self;
	return entry;
}

static SysScanDesc
begin_scan(Ledger *ledger, StrategyNumber strategy, RegProcedure comparison,
		   const char *key)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], Anum_moved_row_logical_table, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(ledger->relid));
	ScanKeyInit(&keys[1], Anum_moved_row_key, strategy, comparison,
				CStringGetTextDatum(key));
	return systable_beginscan_ordered(ledger->table, ledger->index, SnapshotSelf,
									  lengthof(keys), keys);
}

static SysScanDesc
scan_after(Ledger *ledger, const char *key)
{
	return begin_scan(ledger, BTGreaterStrategyNumber, F_TEXT_GT,
					  key != NULL ? key : "");
}

/* Stops only between two keys, and ends the scan. */
static List *
read_entries(Ledger *ledger, SysScanDesc scan, int most)
{
	List *entries = NIL;
	HeapTuple row;

	while ((row = systable_getnext_ordered(scan, ForwardScanDirection)) != NULL)
	{
		LedgerEntry *entry = read_entry(ledger->table, row);

		if (list_length(entries) >= most &&
			strcmp(entry->key, ((LedgerEntry *) llast(entries))->key) != 0)
			break;
		entries = lappend(entries, entry);
	}
	systable_endscan_ordered(scan);
	return entries;
}

List *
ms_ledger_find(Ledger *ledger, const char *key)
{
	return read_entries(ledger,
						begin_scan(ledger, BTEqualStrategyNumber, F_TEXTEQ, key), 1);
}

List *
ms_ledger_next(Ledger *ledger, const char *after, int most)
{
	return read_entries(ledger, scan_after(ledger, after), most);
}

char *
ms_ledger_skip(Ledger *ledger, const char *after, int n)
{
	SysScanDesc scan = scan_after(ledger, after);
	HeapTuple row;
	char *key;

	do
	{
		CHECK_FOR_INTERRUPTS();
		row = systable_getnext_ordered(scan, ForwardScanDirection);
	} while (row != NULL && --n > 0);
	key = row != NULL ? TextDatumGetCString(
							ms_catalog_value(ledger->table, row, Anum_moved_row_key)) :
						NULL;
	systable_endscan_ordered(scan);
	return key;
}

void
ms_ledger_store(Ledger *ledger, LedgerEntry *entry)
{
	Datum values[] = {UInt64GetDatum(entry->digest), ObjectIdGetDatum(ledger->relid),
					  Int32GetDatum(entry->origin), Int32GetDatum(entry->destination),
					  CStringGetTextDatum(entry->key)};
	bool nulls[lengthof(values)] = {false};
	HeapTuple row = heap_form_tuple(RelationGetDescr(ledger->table), values, nulls);

	if (ItemPointerIsValid(&entry->row))
		CatalogTupleUpdateWithInfo(ledger->table, &entry->row, row, ledger->indexes);
	else
		CatalogTupleInsertWithInfo(ledger->table, row, ledger->indexes);
}

void
ms_ledger_remove(Ledger *ledger, LedgerEntry *entry)
{
	if (ItemPointerIsValid(&entry->row))
		CatalogTupleDelete(ledger->table, &entry->row);
}
