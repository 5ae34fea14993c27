/* See ledger.h. */
#include "scenes/ledger.h"

#include "machine/machine.h"

static struct entry {
	bool periodic, accepted, running;
	unsigned runs, endings;
	enum heddle_outcome outcome;
} entries[LEDGER_ENTRIES];
static unsigned opened;

static void require(bool condition, unsigned id, const char *otherwise)
{
	if (!condition)
		machine_fail("broken ledger", "task %u %s", id, otherwise);
}

unsigned ledger_open(bool periodic)
{
	require(opened < LEDGER_ENTRIES, opened, "does not fit");
	entries[opened].periodic = periodic;
	return opened++;
}

void ledger_submitted(unsigned id, int error)
{
	entries[id].accepted = !error;
}

void ledger_start_run(unsigned id)
{
	struct entry *const entry = &entries[id];

	require(!entry->endings, id, "runs after its end");
	require(!entry->running && (!entry->runs || entry->periodic), id, "runs twice");
	entry->running = true;
	entry->runs++;
}

void ledger_finish_run(unsigned id)
{
	entries[id].running = false;
}

void ledger_end(unsigned id, enum heddle_outcome outcome)
{
	struct entry *const entry = &entries[id];
	const bool says_run = outcome == HEDDLE_SUCCEEDED || outcome == HEDDLE_FAILED;

	require(!entry->endings, id, "ends twice");
	require(!entry->running, id, "ends while it runs");
	require(outcome == HEDDLE_CANCELLED || entry->periodic || says_run == !!entry->runs, id,
		"has an outcome that contradicts whether it ran");
	entry->outcome = outcome;
	machine_count(&entry->endings);
}

enum heddle_outcome ledger_outcome(unsigned id)
{
	return entries[id].outcome;
}

void ledger_await(void)
{
	for (unsigned id = 0; id < opened; id++)
		machine_await(&entries[id].endings, entries[id].accepted);
}

void ledger_audit(void)
{
	for (unsigned id = 0; id < opened; id++) {
		if (entries[id].accepted)
			require(entries[id].endings, id, "was accepted and never ended");
		else
			require(!entries[id].runs && !entries[id].endings, id, "was refused, and yet ran or ended");
	}
}
