"""Runs that go on from where the last one stopped, and write each record exactly once.

An epoch ends in these steps, and a kill may fall between any two:

1. The sinks prepare. The epoch's rejects, and a copy of the parts of any sink that could neither
   commit first nor finish later, are synced in the state's folder.
2. The state notes the commit as pending, with the position and the steps' changes.
3. The sinks commit, and each stores the commit's id with its data. The first one decides.
4. The rejects are added to the rejects file.
5. The state applies the pending commit, and only then is a broker acknowledged.

The next run asks each destination for its last commit. If any has the pending one, steps 3 to 5 are
completed. If none has, the epoch never happened, and its records are read again.
"""
