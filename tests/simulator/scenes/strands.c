/* The tasks of a strand run in order, one at a time, and each sees the writes of those before it (STRAND-1). */
#include "scenes/stage.h"

#define STRANDS 2

static struct lane {
	struct heddle_strand *strand;
	unsigned sequences[MAX_ACTORS];
	unsigned visits; /* Plain memory that all of the strand's tasks write. */
} lanes[STRANDS];

static int visit(void *lane)
{
	((struct lane *)lane)->visits++;
	return 0;
}

static void feed_strands(unsigned number)
{
	for (unsigned turn = 1, turns = between(2, 7); turn <= turns; turn++, dawdle()) {
		struct lane *const lane = &lanes[machine_random(STRANDS)];
		const struct errand errand = new_ordered_errand(&lane->sequences[number], turn);
		struct heddle_future *future;

		heddle_strand_submit(lane->strand, &(struct heddle_task){.run = visit, .arg = lane}, NULL);
		if (!submitted(&errand, heddle_strand_submit(lane->strand, &errand.task, &future)))
			continue;
		if (one_in(5))
			heddle_future_cancel(future, false);
		if (one_in(4)) {
			EXPECT(!heddle_future_wait(future, HEDDLE_FOREVER));
			expect_ended(errand.id, heddle_future_outcome(future));
		}
		heddle_future_release(future);
	}
}

SCENE(strands, 5)
{
	open_any_pool();
	for (unsigned i = 0; i < STRANDS; i++)
		EXPECT(!heddle_strand_create(pool, &lanes[i].strand));
	run_actors(between(1, 3), feed_strands);
	for (unsigned i = 0; i < STRANDS; i++)
		heddle_strand_release(lanes[i].strand);
	close_pool();
}
