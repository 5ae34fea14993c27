/* From a scenario's settings to the adapter's calls. */
#include "subjects/subject.h"

#include "harness/ledger.h"
#include "harness/report.h"
#include "harness/scenario.h"
#include "subjects/adapter.h"

void start_subject(const struct scenario *scenario, size_t timers)
{
	const struct subject_setup setup = {
		.workers = scenario->workers,
		.capacity = scenario->capacity,
		.timers = timers,
		.in_flight = scenario->in_flight,
		.equal_delays = scenario->equal_delays,
		.in_turns = scenario->in_turns,
		.configure = scenario->configure,
	};

	if (timers ? !subject.schedule : !subject.submit)
		not_applicable();
	if (scenario->producers > 1 && subject.single_producer)
		not_applicable();
	if (scenario->capacity && !subject.submit_wait)
		not_applicable();
	if (scenario->in_turns && !subject.take_turns)
		not_applicable();
	subject.start(&setup);
}

void stop_subject(size_t timers)
{
	for (size_t slot = 0; slot < timers; slot++)
		subject.cancel(slot);
	subject.stop();
	ledger_settle(0);
}
