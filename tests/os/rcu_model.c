/* Grace periods, with the read sections of several threads played by one. */
#include "../races/pause.h"

#include "os/rcu.h"

#define READERS 4
#define OBJECTS 2000

SUITE(rcu_model);

static struct rcu_node objects[OBJECTS];
static size_t retired, reclaimed;

static struct {
	bool reading;
	unsigned phase;
	size_t oldest; /* the first object that it can reach */
} readers[READERS];

static void reclaim(struct rcu_node *node)
{
	for (size_t i = 0; i < READERS; i++)
		CHECK(!readers[i].reading || node < &objects[readers[i].oldest]);
	reclaimed++;
}

static void toggle(struct rcu *rcu, size_t reader)
{
	readers[reader].reading = !readers[reader].reading;
	readers[reader].oldest = retired;
	if (readers[reader].reading)
		readers[reader].phase = heddle__rcu_read_lock(rcu);
	else
		heddle__rcu_read_unlock(rcu, readers[reader].phase);
}

Test(rcu_model, an_object_outlasts_its_readers_and_goes_with_the_last)
{
	struct rcu rcu;

	seed_random(1);
	heddle__rcu_init(&rcu, reclaim);
	while (retired < OBJECTS) {
		size_t reading = 0;

		if (random_below(3))
			toggle(&rcu, random_below(READERS));
		else
			heddle__rcu_retire(&rcu, &objects[retired++]);
		for (size_t i = 0; i < READERS; i++)
			reading += readers[i].reading;
		CHECK(reading || reclaimed == retired);
	}
}

Test(rcu_model, reads_that_always_overlap_do_not_stop_reclaiming)
{
	struct rcu rcu;

	heddle__rcu_init(&rcu, reclaim);
	toggle(&rcu, 0);
	for (size_t turn = 0; retired < OBJECTS; turn++) {
		heddle__rcu_retire(&rcu, &objects[retired++]);
		toggle(&rcu, (turn + 1) % 2);
		toggle(&rcu, turn % 2);
		CHECK_LE(retired - reclaimed, 8);
	}
}
