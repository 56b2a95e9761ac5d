"""rosbag2's SQLite files: where each message's bytes lie.

The tables are read from their pages, as sqlite.org/fileformat2.html describes them. The SQLite
library cannot read a remote file by range, writes a `-shm` file beside a database that has a
write-ahead log, and makes Python objects of every row.
"""
