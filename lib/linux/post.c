/*
 * When a spinner takes a post. See idle.h for what one is.
 *
 * A post pays if its job comes alone, or with a batch that the worker gets through in a moment. In a burst it holds the
 * submitter to the worker's pace, a few jobs a post, where a searcher lets it run ahead. Then posts become rare.
 */
#include "idle.h"

#include "base/job.h"
#include "base/testing.h"

#define BURST_POSTS 8
#define LOCKSTEP_JOBS 4

static bool last_post_paid(struct post *post, uint64_t place)
{
	const uint64_t jobs = (place - post->place) / PLACE_STEP;
	const bool paid = jobs <= 1 || jobs > LOCKSTEP_JOBS;

	post->in_step = paid ? 0 : post->in_step + (post->in_step < BURST_POSTS);
	if (paid || post->in_step == BURST_POSTS)
		patience_learn(&post->patience, paid);
	return !post->patience.skips;
}

static void take_post(struct idle *idle, struct post *post, uint64_t place)
{
	PAUSE("post");
	post->place = place;
	post->held = true;
	/* A submitter that misses this only wakes a worker that it need not have. */
	atomic_store_explicit(&idle->post, place + 1, relaxed);
}

void heddle__idle_begin_search(struct idle *idle, struct idler *idler, uint64_t place)
{
	/* Nobody has relied on a worker that was busy, so it has nothing to look for. */
	if (idler->post.served && last_post_paid(&idler->post, place))
		take_post(idle, &idler->post, place);
	else
		atomic_fetch_add_explicit(&idle->counts, IDLE_SEARCHER, seq_cst);
	if (idler->ticket)
		crowding_note_free(&idle->crowding, idler->ticket);
	idler->ticket = 0;
}

void heddle__idle_try_post(struct idle *idle, struct idler *idler, const struct lookout *lookout)
{
	struct post *const post = &idler->post;
	uint64_t place;

	if (!lookout->next_place(idler, &place)) {
		idle_leave_post(idle, idler);
	} else if (post->held) {
		/* Another worker may have taken the job. */
		if (place != post->place)
			take_post(idle, post, place);
	} else if (patience_allows(&post->patience) && atomic_load_explicit(&idle->counts, relaxed) >= IDLE_PARKED) {
		take_post(idle, post, place);
		atomic_fetch_sub_explicit(&idle->counts, IDLE_SEARCHER, seq_cst);
		PAUSE("posted");
		if (lookout->has_more(idler, place))
			idle_leave_post(idle, idler);
	}
}
