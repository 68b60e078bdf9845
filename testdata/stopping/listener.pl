#!/usr/bin/perl
# usage: listener.pl NAME [MANNER [CHILD...]]
#
# Writes its pid to NAME.pid, and each signal that it gets to NAME.heard. It
# ends at the first of them, or if MANNER is "stubborn" only once NAME.go exists.
use strict;
use warnings;

my ($name, $manner, @child) = @ARGV;
my $asked;

sub append {
    my ($file, $line) = @_;
    open my $out, '>>', $file or die "$file: $!";
    print $out "$line\n";
}

exec @child or die "$child[0]: $!" if @child and !fork;

for my $signal (qw(HUP INT QUIT USR1 USR2 TERM WINCH)) {
    $SIG{$signal} = sub { append("$name.heard", $signal); $asked = 1 };
}
# Perl runs handlers in order of number, so this answers after all of those.
$SIG{PWR} = sub { append("$name.pong", 'pong') };
append("$name.pid", $$);

my $stubborn = ($manner // '') eq 'stubborn';
select undef, undef, undef, 0.02 until -e "$name.go" or $asked and !$stubborn;
