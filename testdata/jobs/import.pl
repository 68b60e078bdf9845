#!/usr/bin/perl
# Turns each web form into a ticket. It has no guard, so two copies at once
# make two tickets of a form. A run is slow for as long as the file "hold" exists.
use strict;
use warnings;

sub append { open my $file, '>>', shift or die $!; print $file @_, "\n" }

my @forms = glob 'forms/*';
append 'events', "begin $$";
select undef, undef, undef, 0.02 while -e 'hold';
for my $form (@forms) {
    append 'tickets', $form;
    unlink $form;
}
append 'events', "end $$";
