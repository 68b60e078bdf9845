#!/usr/bin/perl
# Works for as long as the file "hold" exists, and writes what happens to it in
# "events", one a line: the kind, the time, $HOST and the lock's token. The
# kernel's lock on "busy" shows up any overlap. With $DEAF it outlasts a TERM.
use strict;
use warnings;
use Fcntl ':flock';
use Time::HiRes qw(time sleep);

chdir $ENV{SHARED} or die $! if $ENV{SHARED};

sub note {
    open my $events, '>>', 'events' or die $!;
    printf $events "%s %.6f %s %d\n", shift, time, $ENV{HOST} // '-', $ENV{TEND_LOCK_TOKEN} // 0;
}

$SIG{TERM} = sub { note 'term'; exit 143 unless $ENV{DEAF} };
open my $busy, '>>', 'busy' or die $!;
flock $busy, LOCK_EX | LOCK_NB or note 'overlap';
note 'begin';
sleep 0.05 while -e 'hold';
note 'end';
