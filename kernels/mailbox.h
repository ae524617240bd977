/* How the host and a running launch take *turns*, through two words of the host's memory; see opencl/mailbox.py.
 *
 * The host's `request` names a turn, and has news of it: how many pieces of the input are in place, a choice among
 * outputs, whether to search, and whether the mailbox holds a `note`, which one team must deal with before the others
 * begin. A look at the request crosses the bus, so that team relays it to the device's memory, where the others watch it.
 * The device's `answer` says that a turn has been served, or that the launch has given it up and is ending. */
#include "host_flags.h"

$Mailbox

#define GIVEN_UP ((1 << NEWS_BITS) - 1) /* as news, it counts as all pieces, and so ends every wait */
#define NO_NEWS -1

INLINE int news_of(long turn, long word) { return word >> NEWS_BITS == turn ? word & GIVEN_UP : NO_NEWS; }
INLINE bool has_pieces(int news, int pieces) { return news != NO_NEWS && (news & ((1 << PIECE_BITS) - 1)) >= pieces; }
INLINE int host_choice(global const long *relayed) { return (*relayed & (HAS_NOTE - 1)) >> PIECE_BITS; }
INLINE bool is_given_up(global const long *relayed, long turn) { return news_of(turn, *relayed) == GIVEN_UP; }

INLINE bool asks_for_search(global const long *relayed, long turn)
{
    int news = news_of(turn, *relayed);
    return news != NO_NEWS && news & WITH_SEARCH;
}

/* Tell the host that a turn has been served. */
INLINE void answer(global Mailbox *mailbox, long turn) { tell_host(&mailbox->answer, 2 * turn + 1); }

/* What the host writes while a launch is running must be read past the caches. */
#if FUSED
#define HOST_WRITTEN volatile global const
#else
#define HOST_WRITTEN global const
#endif

#if FUSED
/* Wait for news of a turn. Give the turn up if the host is late, or has gone on to a later one. */
INLINE int next_news(global Mailbox *mailbox, long turn, long start, int all_pieces)
{
    int news;
    do {
        long word = *(volatile global long *)&mailbox->request;
        news = news_of(turn, word);
        bool is_late = nanoseconds() - start > (news == NO_NEWS ? PATIENCE_FOR_CALL : PATIENCE_FOR_PIECES);
        news = uniform_in_team(word >> NEWS_BITS > turn || (is_late && !has_pieces(news, all_pieces)) ? GIVEN_UP : news);
    } while (news == NO_NEWS);
    return news;
}

/* Pass this news on, and all later news until the last piece is in place. */
INLINE void relay(global Mailbox *mailbox, global long *relayed, long turn, long start, int all_pieces, int news)
{
    for (;; news = next_news(mailbox, turn, start, all_pieces)) {
        if (LANE == 0)
            *(volatile global long *)relayed = turn << NEWS_BITS | news;
        if (has_pieces(news, all_pieces))
            break;
    }
    if (LANE == 0 && news == GIVEN_UP)
        *(volatile global long *)&mailbox->answer = 2 * turn;
}

INLINE bool has_note(int news) { return news != GIVEN_UP && news & HAS_NOTE; }

/* Have a team wait for so many pieces of a turn's input, and say whether they came. */
INLINE bool await_pieces(global long *relayed, long turn, int pieces)
{
    int news;
    do
        news = uniform_in_team(news_of(turn, *(volatile global long *)relayed));
    while (!has_pieces(news, pieces));
    if (has_note(news)) /* what the first team has made of it becomes visible */
        acquire((global const int *)relayed);
    return news != GIVEN_UP;
}
#endif
