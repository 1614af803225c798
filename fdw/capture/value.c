/*
 * value.c
 *		Spells the values of a row image as a query would return them.
 *
 * From there they take the same way into PostgreSQL as those of any scan.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "fdw/capture/binlog.h"

#define MAX_PRECISION 65

/* DECIMAL has groups of nine digits, counted from the point in both directions. */
#define GROUP_DIGITS 9

static const uint8_t group_sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
static const uint32_t powers_of_ten[] = {
	1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000};

static size_t
digits_size(int digits)
{
	return digits / GROUP_DIGITS * 4 + group_sizes[digits % GROUP_DIGITS];
}

size_t
ms_binlog_decimal_size(int precision, int scale)
{
	if (precision > MAX_PRECISION || scale > precision)
		return 0;
	return digits_size(precision - scale) + digits_size(scale);
}

/* Writes exactly so many digits, and returns their end. */
static char *
put_digits(char *text, uint64_t value, int count)
{
	for (int i = count - 1; i >= 0; i--, value /= 10)
		text[i] = (char) ('0' + value % 10);
	text[count] = '\0';
	return text + count;
}

static char *
put_field(char *text, char separator, uint64_t value, int count)
{
	*text = separator;
	return put_digits(text + 1, value, count);
}

static bool
spell_decimal(const StoredColumn *column, Bytes value, char *text)
{
	uint8_t plain[MAX_PRECISION];
	char digits[MAX_PRECISION + 1] = "";
	Bytes groups = {plain, value.length};
	bool negative = !(value.data[0] & 0x80);
	int whole = column->precision - column->scale;
	int zeros;

	for (size_t i = 0; i < value.length; i++)
		plain[i] = value.data[i] ^ (negative ? 0xff : 0) ^ (i == 0 ? 0x80 : 0);
	for (int done = 0; done < column->precision;)
	{
		int left = column->precision - done;
		int count = done < whole		? (whole - done - 1) % GROUP_DIGITS + 1 :
					left < GROUP_DIGITS ? left :
										  GROUP_DIGITS;
		uint64_t group = ms_take_big(&groups, group_sizes[count]);

		if (group >= powers_of_ten[count])
			return false;
		put_digits(digits + done, group, count);
		done += count;
	}

	zeros = (int) strspn(digits, "0");
	if (negative)
		*text++ = '-';
	if (zeros >= whole)
		*text++ = '0';
	for (int i = zeros < whole ? zeros : whole; i < column->precision; i++)
	{
		if (i == whole)
			*text++ = '.';
		*text++ = digits[i];
	}
	*text = '\0';
	return true;
}

static char *
put_date(char *text, uint64_t year, uint64_t month, uint64_t day)
{
	return put_field(put_field(put_digits(text, year, 4), '-', month, 2), '-', day, 2);
}

/* The clock is packed as hours, 6 bits of minutes and 6 bits of seconds. */
static void
put_clock(char *text, uint64_t clock, uint64_t fraction, int scale)
{
	uint64_t hours = clock >> 12;

	text = put_digits(text, hours, hours > 99 ? 3 : 2);
	text = put_field(put_field(text, ':', clock >> 6 & 63, 2), ':', clock & 63, 2);

	/* The fraction is stored with an even number of digits. */
	if (scale > 0)
		put_field(text, '.', scale % 2 ? fraction / 10 : fraction, scale);
}

static void
spell_datetime(const StoredColumn *column, Bytes value, char *text)
{
	uint64_t packed = ms_take_big(&value, 5);
	uint64_t months = packed >> 22 & 0x1ffff;

	text = put_date(text, months / 13, months % 13, packed >> 17 & 31);
	*text++ = ' ';
	put_clock(text, packed & 0x1ffff, ms_take_big(&value, value.length), column->scale);
}

static void
spell_timestamp(const StoredColumn *column, Bytes value, char *text)
{
	time_t seconds = (time_t) ms_take_big(&value, 4);
	uint64_t fraction = ms_take_big(&value, value.length);
	struct tm utc = {.tm_year = -1900, .tm_mon = -1};

	if (seconds != 0 || fraction != 0)
		(void) gmtime_r(&seconds, &utc);
	text = put_date(text, utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday);
	*text++ = ' ';
	put_clock(text, utc.tm_hour << 12 | utc.tm_min << 6 | utc.tm_sec, fraction,
			  column->scale);
}

/* Clock and fraction together are one number, with an offset for its sign. */
static void
spell_time(const StoredColumn *column, Bytes value, char *text)
{
	uint64_t clock = ms_take_big(&value, 3);
	size_t fraction_bits = 8 * value.length;
	uint64_t zero = (uint64_t) 0x800000 << fraction_bits;
	uint64_t stored = clock << fraction_bits | ms_take_big(&value, value.length);
	uint64_t size = stored < zero ? zero - stored : stored - zero;

	if (stored < zero)
		*text++ = '-';
	put_clock(text, size >> fraction_bits, size & (((uint64_t) 1 << fraction_bits) - 1),
			  column->scale);
}

static void
spell_integer(uint64_t value, bool negative, char *text)
{
	int count = 1;

	if (negative)
		*text++ = '-';
	for (uint64_t rest = value; rest >= 10; rest /= 10)
		count++;
	put_digits(text, value, count);
}

static void
spell_float(Bytes value, char *text)
{
	bool narrow = value.length == sizeof(float);
	uint64_t bits = ms_take_little(&value, value.length);
	uint32_t narrow_bits = (uint32_t) bits;
	float narrow_value;
	double wide_value;

	memcpy(&narrow_value, &narrow_bits, sizeof(float));
	memcpy(&wide_value, &bits, sizeof(double));
	(void) snprintf(text, BINLOG_TEXT_SIZE, "%.17g",
					narrow ? narrow_value : wide_value);
}

bool
ms_binlog_spell(const StoredColumn *column, bool is_unsigned, Bytes value,
				char text[BINLOG_TEXT_SIZE])
{
	uint64_t number;
	uint64_t sign;

	if (column->prefix > 0 || value.length != column->size || value.length == 0)
		return false;
	switch (column->type)
	{
		case STORED_DECIMAL:
			return spell_decimal(column, value, text);
		case STORED_FLOAT:
		case STORED_DOUBLE:
			spell_float(value, text);
			break;
		case STORED_DATETIME:
			spell_datetime(column, value, text);
			break;
		case STORED_TIMESTAMP:
			spell_timestamp(column, value, text);
			break;
		case STORED_TIME:
			spell_time(column, value, text);
			break;
		case STORED_DATE:
			number = ms_take_little(&value, value.length);
			put_date(text, number >> 9, number >> 5 & 15, number & 31);
			break;
		case STORED_YEAR:
			put_digits(text, value.data[0] ? 1900 + value.data[0] : 0, 4);
			break;
		case STORED_BIT:
			spell_integer(ms_take_big(&value, value.length), false, text);
			break;
		case STORED_ENUM:
		case STORED_SET:
			spell_integer(ms_take_little(&value, value.length), false, text);
			break;
		default:
			sign = is_unsigned ? 0 : (uint64_t) 1 << (8 * value.length - 1);
			number = ms_take_little(&value, value.length);
			spell_integer(number & sign ? 2 * sign - number : number, number & sign,
						  text);
			break;
	}
	return true;
}
