"""Functions that wait on a service or a model: `async def`, and those with call settings.

An operation with such a function takes a whole list of records. Each record goes through the row
lane's ordinary loop in a greenlet, which is suspended while its call is pending. So conditions,
paths, rules and messages mean here what they mean for any other function.

    spans      cuts a span of operations around those that wait
    overlap    takes the records through one such operation, many at a time
    function   stands in for the user's function, and suspends the record that calls it
    scheduler  batches, paces, retries and splits one function's calls, and notices an outage
    attempts   makes one call: in the event loop, in a thread, or in place
    keys       says which calls are equal
    cache      keeps results on disk
"""
